"""A hunt's findings, and which failures they already account for."""

from dataclasses import dataclass, replace

from harness.recipes.settings import Settings
from harness.search.case import Case, Tried
from harness.search.finding import Finding


@dataclass(frozen=True)
class Suspect:
    """A failure that may be a new bug."""

    case: Case
    tried: Tried
    number: int
    seconds: float
    is_counted: bool = False  # it is a drawn case, and no try of the shrinker's
    needs_short_start: bool = False  # known once it is shrunk

    @property
    def kind(self) -> object:
        """Wrong numbers all look alike, so those of unlike models are looked into side by side."""
        return self.tried.cause, self.case.traits if self.tried.is_wrong_answer else None

    def as_finding(self) -> Finding:
        return Finding(
            self.case,
            self.tried,
            control=None,
            first_case=self.number,
            first_seconds=self.seconds,
            is_shrunk=False,
            needs_short_start=self.needs_short_start,
        )


@dataclass(frozen=True)
class Casebook:
    findings: list[Finding]
    settings: Settings

    @property
    def wrong_answers(self) -> list[Finding]:
        """Each by itself, whether it leads a finding or is listed in one."""
        listed = (each for finding in self.findings for each in (finding, *finding.also))
        return [replace(each, also=()) for each in listed if each.tried.is_wrong_answer]

    def met_by(self, case: Case) -> list[Finding]:
        """Return the findings that a case would run into. Faint ones may not show."""
        crashes = [each for each in self.findings if not each.tried.is_wrong_answer]
        clear = [each for each in self.wrong_answers if not each.tried.is_faint]
        return [each for each in (*crashes, *clear) if each.explains(case, self.settings)]

    def explains(self, suspect: Suspect) -> bool:
        tried = suspect.tried
        if not tried.is_wrong_answer:
            return any(tried.adds_nothing_to(finding.tried) for finding in self.findings)
        candidate = suspect.as_finding()
        return any(each.stands_for(candidate, self.settings) for each in self.wrong_answers)

    def add(self, finding: Finding) -> None:
        findings, settings = self.findings, self.settings
        for index, earlier in enumerate(findings):
            if joined := earlier.joined_by(finding, settings):
                findings[index] = joined
                findings[:] = [f for f in findings if f is joined or not joined.covers(f, settings)]
                return
        findings.append(finding)

    def revise(self, before: Finding, after: Finding) -> None:
        """Others may have joined it meanwhile, or taken its place."""
        for index, finding in enumerate(self.findings):
            if finding.case is before.case:
                self.findings[index] = replace(after, also=finding.also)
