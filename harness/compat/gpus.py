"""From a GPU's name, as people type it, to its compute capability or its gfx target."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Literal

from harness.compat import facts
from harness.compat.amd.cards import AmdDevice, amd_naming_hint, identify_amd, sounds_like_amd
from harness.compat.archlist import Arch, parse_target
from harness.compat.platforms import SCOPE, other_platform
from harness.compat.versions import numbers
from harness.errors import InputError, did_you_mean
from harness.support.naming import slug

_CAPABILITY = re.compile(
    r"(?:(?:sm|cc|compute(?:[ _]capability)?)[ _-]?)?(\d{1,2}\.\d|[3-9]\d|1[0-2]\d)[af]?", re.ASCII
)
# Vendor, memory, form factor and edition say nothing about the chip.
_DECORATION = re.compile(
    r"nvidia|geforce|generation|(?<![a-z\d])\d{1,3} ?gi?b?\b|\bsxm\d?|\bhbm\w*|\bpci-?e|\b3e\b"
)
_COUNT = re.compile(r"^\d{1,2} ?[x×*] ?|(?<![a-z]) ?[x×*] ?\d{1,2}$")
_OTHER_MAKERS = {"amd", "radeon", "rx", "apple", "intel", "arc"}
Segment = Literal["geforce", "workstation", "data-centre", "jetson"]
_SEGMENTS: dict[Segment, str] = {
    "geforce": r"GT|MX|GeForce|RTX \d0[5-9]0|TITAN|CMP|P10\d-",
    "workstation": r"Quadro|RTX|T\d{3,4}$|GB10$|DGX Spark",
    "data-centre": r"(?:G?[BH]|[AKLMPTV])\d{1,3}[A-Z]?$",
}


@dataclass(frozen=True)
class Card:
    """A GPU model. NVIDIA's have a `capability`, and AMD's have `amd`; an unknown one, neither."""

    name: str
    capability: Arch | None
    amd: AmdDevice | None = None

    @property
    def backend(self) -> str:
        """The back end whose device code it would load."""
        if self.amd or (self.capability is None and sounds_like_amd(self.name)):
            return "ROCm"
        return "CUDA"

    @property
    def consumer(self) -> bool:
        """GeForce and Titan cards, which some container images treat apart."""
        return self.segment == "geforce"

    @property
    def segment(self) -> Segment | None:
        """Beside its capability, all that the rules ask of a card. None where it is not known."""
        return _segment(self)


@dataclass(frozen=True)
class Hardware:
    """A GPU model with its driver, where that is known."""

    card: Card
    driver: str | None = None


@dataclass(frozen=True)
class _Entry:
    card: Card
    required: frozenset[str]
    words: frozenset[str]


def _words(name: str) -> frozenset[str]:
    text = _DECORATION.sub(" ", name.lower().replace("_", " "))
    text = re.sub(r"(rtx|gtx|gt(?=\d)|tesla|quadro|titan|super|ada|pro)", r" \1 ", text)
    text = re.sub(r"(?<![a-z\d])(\d{3,4})(ti|d)(?![a-z])", r"\1 \2 ", text)
    text = re.sub(r"(?<![a-z\d])(\d0[5-8]0)s\b", r"\1 super", text)
    text = re.sub(r"\b(g[bhpv]|[abhlptv]|mx) (?=\d{1,4}[sg]?\b)", r"\1", text)
    return frozenset(re.findall(r"[a-z\d]+", text))


@cache
def _entries() -> list[_Entry]:
    return [
        _Entry(
            Card(re.sub(r"\((?:Tesla)\) |[()]", "", name), parse_target(capability).arch),
            required=_words(re.sub(r"\(\w+\)", "", name)),
            words=_words(name),
        )
        for capability, names in facts.table("gpus")["cards"].items()
        for name in names
    ]


@cache
def _segment(card: Card) -> Segment | None:
    if card.capability and facts.is_jetson(card.capability):
        return "jetson"
    if named := [segment for segment, start in _SEGMENTS.items() if re.match(start, card.name)]:
        return named[0]
    alike = {_segment(c) for c in known_cards() if c.capability == card.capability and c != card}
    return alike.pop() if len(alike) == 1 else None


def is_other_makers(name: str) -> bool:
    return bool(_words(name) & _OTHER_MAKERS or other_platform(name) not in (None, "aarch64"))


def has_arm_cpu(card: Card) -> bool:
    return card.segment == "jetson" or card.name in facts.table("gpus")["with_arm_cpu"]


@cache
def candidates(name: str) -> tuple[Card, ...]:
    """Return the cards that a name may mean: one, several if it is ambiguous, or none."""
    if match := _CAPABILITY.fullmatch(name.strip().lower()):
        arch = Arch(int(match[1].replace(".", "")))
        return (Card(f"sm_{arch.compact}", arch),)
    words = _words(_COUNT.sub("", name.strip().lower())) - {"lovelace"}
    if is_other_makers(name):
        return ()
    architectures = facts.table("gpus")["architectures"]
    chips = [parse_target(cc).arch for word in words for cc in architectures.get(word, ())]
    if not chips:
        return _named(words)
    if len(words) == 1:
        return tuple(Card(f"sm_{arch.compact}", arch) for arch in sorted(chips))
    # The architecture is surer than the model: people say "A6000 Ada" for the RTX 6000 Ada.
    renamed = frozenset(re.sub(r"^a(?=\d{4})", "", word) for word in words)
    fitting = (
        tuple(card for card in _named(spelt) if card.capability in chips or _is_jetson(card))
        for spelt in (words, renamed)
    )
    return next(filter(None, fitting), ())


def _is_jetson(card: Card) -> bool:
    return card.capability is not None and facts.is_jetson(card.capability)


def _named(words: frozenset[str]) -> tuple[Card, ...]:
    if named := [entry for entry in _entries() if entry.required <= words]:
        # "4070 Ti" also names the 4070, so drop whatever a fuller match contains.
        fullest = [e for e in named if not any(e.required < other.required for other in named)]
        return tuple(entry.card for entry in fullest)
    # Without "RTX", a Quadro 4000 is a much older card.
    if not words - {"rtx", "gtx", "tesla"} or ("quadro" in words and "rtx" not in words):
        return ()
    return tuple(
        entry.card
        for entry in _entries()
        if words <= entry.words | {word.removeprefix("a") for word in entry.words}
    )


def identify(name: str) -> Card:
    """Return the card that a name means. An unknown name gives a card with no capability."""
    found = candidates(name)
    if not found and (amd := identify_amd(name)):
        spelt, device = amd
        return Card(spelt, None, device)
    if len({card.capability for card in found}) > 1:
        choices = ", ".join(f"{card.name} ({card.capability})" for card in found)
        raise InputError(f"GPU '{name}' is ambiguous. Choose from: {choices}.")
    if len(found) == 1:
        return found[0]
    return Card(name.strip(), found[0].capability if found else None)


def model_name(name: str) -> str:
    """Return `H100` for `NVIDIA H100 80GB HBM3`; a name that is not settled stays as it is."""
    found = candidates(name)
    return found[0].name if len(found) == 1 else name.removeprefix("NVIDIA ").strip()


def naming_hint(name: str) -> str:
    if sounds_like_amd(name):
        return amd_naming_hint(name)
    if is_other_makers(name):
        return f"It is not supported: {SCOPE}."
    names = [card.name for card in known_cards()]
    # By likeness alone, the swapped digits of "RTX 4900" are as near to an RTX A400 as to a 4090.
    reordered = [known for known in names if sorted(known.lower()) == sorted(name.lower())]
    nearest = did_you_mean(name, reordered or names)
    fallback = "Give its compute capability instead, such as 8.6."
    return f"{nearest} {fallback}" if nearest.startswith("Did") else fallback


def known_cards() -> list[Card]:
    return [entry.card for entry in _entries()]


def generations() -> list[tuple[Card, str]]:
    return [(identify(row["name"]), row["driver"]) for row in facts.table("gpus")["generations"]]


def device_slug(gpu: str, driver: str | None, backend: str | None, driver_name: str | None) -> str:
    """As `gpu_slug`, for any back end. Beyond CUDA, one card may have drivers of several makers."""
    if backend is None:
        return gpu_slug(gpu, driver)
    parts = [slug(model_name(gpu))[:60], driver_name or backend, driver_series(driver, driver_name)]
    return slug(" ".join(filter(None, parts)))


def driver_series(driver: str | None, driver_name: str | None) -> str:
    """Return 580 for NVIDIA's 580.95.05, and 25.2 for Mesa's 25.2.8."""
    length = 1 if driver_name in (None, "NVIDIA") else 2
    return ".".join((driver or "").split(".")[:length])


def gpu_slug(gpu: str, driver: str | None) -> str:
    """Name a GPU model with its driver's leading number, as results are keyed."""
    return f"{slug(model_name(gpu))[:60] or 'gpu'}-r{numbers(driver)[0] if driver else 0}"
