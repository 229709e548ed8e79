"""Writes what an adopted test was played as a cassette and a snapshot of our own."""

from copy import replace

from respkit.approval.saving import Saved
from respkit.cassette import Cassette, files
from respkit.modes.adopted import Adopted
from respkit.modes.replay import Replay
from respkit.session import ReplayError
from respkit.traffic import Exchange


def migrate(run: Adopted) -> Saved:
    """The cassette keeps the requests that the server answered. The snapshot has those that the test sends today."""
    steps, days = run.session.trace, sorted(run.session.days)
    pairs = zip(run.played, steps, strict=True)
    recorded = [replace(played.recorded, teardown=step.exchange.teardown) for played, step in pairs]
    cassette = Cassette(recorded, recorded_at="", days=days).scrubbed(run.session.scrubber())
    replay = _replayed(run, cassette)
    notes: tuple[str, ...] = ()
    if replay is None:
        as_sent = [Exchange(step.exchange.request, step.exchange.response, step.exchange.teardown) for step in steps]
        cassette = Cassette(as_sent, scripted=True, recorded_at="", days=days).scrubbed(run.session.scrubber())
        replay = _replayed(run, cassette)
        notes = ("its old cassette holds other requests than it sends, so the new one is marked as scripted",)
    files.write_files({run.files.cassette: cassette.encode(run.files.cassette.suffix)})
    return Saved(cassette=True, snapshot=bool(replay and replay.finish(keep=True).snapshot), notes=notes)


def _replayed(run: Adopted, cassette: Cassette) -> Replay | None:
    """None unless each request finds the answer that its old recorder gave it."""
    replay = Replay(run.files, replace(run.settings, update=True), cassette)
    for index, step in enumerate(run.session.trace):
        if step.exchange.teardown:
            replay.session.begin_teardown()
        try:
            transfer = replay.session.send(step.exchange.request)
        except ReplayError:
            return None
        if replay.session.step_of(transfer).index != index:
            return None
    return replay
