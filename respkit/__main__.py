from respkit.cli import main

main(prog_name="respkit")
