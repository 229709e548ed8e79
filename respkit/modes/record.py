"""Recording: answers from the real server, saved unless that would spoil a good cassette."""

import os
from contextlib import suppress
from copy import replace

from respkit.approval import saving
from respkit.approval.order import as_recorded
from respkit.approval.outages import outages
from respkit.approval.saving import Saved
from respkit.cassette import Cassette, CassetteError
from respkit.modes.judging import Difference, Judge
from respkit.modes.mode import Mode
from respkit.modes.settings import Files, Settings
from respkit.review.transcript import transcript
from respkit.scrubbing import Scrubber
from respkit.session import Step
from respkit.sources import FirstOf, Unchanged, Upstream


class Record(Mode):
    online = True

    def __init__(self, files: Files, settings: Settings, kept: Unchanged | None = None) -> None:
        """`kept` has the answers that need not be asked for again."""
        upstream = Upstream(settings.budget)
        super().__init__(
            settings,
            FirstOf([kept, upstream], blames_last=True) if kept else upstream,
            path=files.cassette,
            recorded=kept.routes.cassette if kept else None,
            routes=kept.routes if kept else None,
        )
        self.files = files
        self._judge = Judge(files, settings, self.recorded, self.session)
        self._old: Cassette | None = None
        with suppress(CassetteError):
            self._old = Cassette.load(files.cassette)

    @property
    def forwarded(self) -> list[Step]:
        return [step for step in self.session.trace if step.under_way]

    @property
    def recorded_steps(self) -> list[Step]:
        """What the new cassette is to hold."""
        return self.forwarded

    def change(self, *, whole: bool) -> Difference | None:
        """A script is held to its snapshot, as it is in replay."""
        if self.script.answers is None or self.forwarded or self.settings.update or not self._judge.has_snapshot:
            return None
        return self._judge.change(whole=whole)

    def cassette(self) -> Cassette:
        return self._scrubbed(self.recorded_steps, self.session.scrubber()) if self.forwarded else super().cassette()

    def finish(self, *, keep: bool) -> Saved:
        self.session.close()
        if not self.forwarded:
            return self._approve_no_recording() if keep else Saved()
        return self._save(self.recorded_steps) if keep else Saved(notes=(self._set_aside(self.cassette()),))

    def checkpoint(self) -> None:
        """Save the exchanges that have ended. An old cassette stays until all of the new one can be judged."""
        ended = [step for step in self.recorded_steps if step.exchange.response.ending != "abandoned"]
        if self._old:
            self._set_aside(self._scrubbed(ended, self.session.scrubber()))
        else:
            self._save(ended)

    def _save(self, steps: list[Step]) -> Saved:
        """Raises CassetteError if the old cassette is worth more."""
        scrubber = Scrubber.of_environment()
        cassette = self._scrubbed(steps, scrubber)
        failures = outages(cassette.exchanges)
        if self._old and (new := failures - outages(self._old.exchanges)):
            cause = f"not replaced, because the new recording met {' and '.join(sorted(new))} and the old one did not"
            remedy = f"If that is what the test is about, delete the old cassette. {self._set_aside(cassette)}"
            raise CassetteError(self.files.cassette, cause, remedy)
        shown = cassette.exchanges if self.script.answers is None else super().cassette().exchanges
        text = transcript([each for each in shown if not self.settings.is_per_process(each.request)], self.mask)
        snapshot = self.files.snapshot if self.files.own_snapshot or self._judge.has_snapshot else None
        saved = saving.save_recording(self.files.cassette, cassette, snapshot, text)
        notes = [f"the recording holds a failure of the server's: {failure}" for failure in sorted(failures)]
        if scrubber.replaced:
            places = dict.fromkeys(secret.where for secret in scrubber.replaced)
            notes.append(f"scrubbed from the recording: {'; '.join(places)}")
        return replace(saved, notes=tuple(notes))

    def _scrubbed(self, steps: list[Step], scrubber: Scrubber) -> Cassette:
        return Cassette(
            as_recorded(steps), knows_senders=True, days=sorted(self.session.days | self.recorded.todays)
        ).scrubbed(scrubber)

    def _set_aside(self, cassette: Cassette) -> str:
        return saving.set_aside(self.files.cassette, cassette)

    def _approve_no_recording(self) -> Saved:
        if self.script.answers is None and os.path.exists(self.files.cassette):
            # The app may only have had the answer cached, so the cassette stays.
            saved = replace(self._judge, recorded=self._old or self.recorded).approve()
            note = "it sent nothing. That is now approved, and its old cassette is kept"
            return replace(saved, notes=(note,))
        if self.files.own_snapshot and (self.settings.update or not self._judge.has_snapshot):
            return self._judge.approve()
        return Saved()
