"""The policy file: a msgpack envelope around a checksummed body. It holds data only, never code."""

import contextlib
import math
import zlib
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct, field
from msgspec.structs import force_setattr

from controller import codec
from controller.errors import InputError
from controller.files import read_bytes, write_atomically
from controller.learning.guard import BalancePolicy
from controller.learning.paper import PaperWeights
from controller.learning.swing import Swing
from controller.model.dynamics import Model
from controller.protocol.messages import PERIOD_US
from controller.rig import Rig

FORMAT = 1
KIND = "upright-policy"
CONVENTIONS = "SI; position 0 at the centre; angle 0 upright, positive towards positive x; duty -1 to 1"
MAX_FILE_BYTES = 20_000_000
SAME_RIG = 0.1
FILE_NAME = "policy.msgpack"
"""In a run's folder."""

PlantKind = Literal["software", "emulated", "real"]


class Policy(Struct, frozen=True):
    rig: Rig
    fast: BalancePolicy | None = field(name="skill", default=None)
    swing: Swing | None = None
    paper: PaperWeights | None = None
    own: bytes | None = None
    """Whatever a learner of the user's own gave. Only that learner reads it."""
    model: Model | None = None
    """The tracker's. Where the file has none, it is the one that the default learner was trained on."""

    def __post_init__(self) -> None:
        if self.model is None and self.fast is not None:
            force_setattr(self, "model", self.fast.model)

    @property
    def is_empty(self) -> bool:
        return self.model is None and self.paper is None and self.own is None


class Origin(Struct, frozen=True):
    """The run that saved a policy."""

    version: str
    plant: PlantKind | None
    learner: str
    seed: int
    started_unix_s: Annotated[float, Meta(ge=0, le=1e10)]
    ticks: Annotated[int, Meta(ge=0, le=2**53)]
    """How far into the run it was saved."""


class Label(Struct):
    """All that every format has in common."""

    kind: str
    format: int


class PolicyFile(Label):
    period_us: int
    conventions: str
    crc32: int
    body: bytes
    origin: Origin | None = None


def encode_policy(policy: Policy, origin: Origin | None = None) -> bytes:
    body = codec.encode(policy)
    return codec.encode(PolicyFile(KIND, FORMAT, PERIOD_US, CONVENTIONS, zlib.crc32(body), body, origin))


def decode_policy(data: bytes) -> Policy:
    """Raises ValueError, with the cause, unless `data` is a whole policy that this release can run."""
    if KIND.encode() not in data[:32]:
        raise ValueError("is not an Upright policy")
    try:
        label = codec.decode(data, Label)
        envelope = codec.decode(data, PolicyFile) if label.format == FORMAT else None
    except ValueError as error:
        raise ValueError(f"is cut short or damaged ({error})") from error
    if envelope is None:
        raise ValueError(
            f"has policy format {label.format}; this release reads format {FORMAT}. Upgrade Upright"
        )
    if envelope.period_us != PERIOD_US:
        raise ValueError(f"is for a period of {envelope.period_us} µs, not {PERIOD_US}")
    if envelope.conventions != CONVENTIONS:
        raise ValueError(f"is for other conventions: {envelope.conventions[:200]!r}, not {CONVENTIONS!r}")
    if zlib.crc32(envelope.body) != envelope.crc32:
        raise ValueError("is damaged: its checksum is wrong")
    try:
        policy = codec.decode(envelope.body, Policy)
    except ValueError as error:
        raise ValueError(f"is damaged: {error}") from error
    if not is_finite(policy):
        raise ValueError("holds a weight that is not finite")
    return policy


def is_finite(value: object) -> bool:
    if isinstance(value, Struct):
        return all(map(is_finite, msgspec.structs.astuple(value)))
    if isinstance(value, np.ndarray):
        return bool(np.isfinite(value).all())
    return not isinstance(value, float) or math.isfinite(value)


def load_policy(path: Path, rig: Rig | None = None) -> Policy:
    """With `rig`, refuse a policy learned on another: its model would misjudge the stopping distance."""
    try:
        policy = decode_policy(_read(path))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    if rig is not None:
        half_m, was_half_m = rig.track.half_length_m, policy.rig.track.half_length_m
        if rig.position_limit_m == policy.rig.position_limit_m:  # more room beyond that changes nothing
            half_m = min(half_m, was_half_m)
        for key, theirs, ours in (
            ("half_length_m", was_half_m, half_m),
            ("cart_counts_per_m", policy.rig.encoders.cart_counts_per_m, rig.encoders.cart_counts_per_m),
            (
                "pole_counts_per_rev",
                policy.rig.encoders.pole_counts_per_rev,
                rig.encoders.pole_counts_per_rev,
            ),
        ):
            if abs(theirs / ours - 1) > SAME_RIG:
                raise InputError(
                    f"{path}: was learned on rig {policy.rig.name!r}, whose {key} is {theirs:g}, "
                    f"not {ours:g}. Give that rig to --rig, or leave out --policy to learn this one"
                )
    return policy


def load_origin(path: Path) -> Origin | None:
    try:
        return codec.decode(_read(path), PolicyFile).origin
    except ValueError as error:
        raise InputError(f"{path}: is cut short or damaged ({error})") from error


def _read(path: Path) -> bytes:
    """`path` may be a run's folder."""
    with contextlib.suppress(OSError):  # reading it will say what is wrong
        path = path / FILE_NAME if path.is_dir() else path
    return read_bytes(path, MAX_FILE_BYTES)


def save_policy(path: Path, policy: Policy, origin: Origin | None = None) -> None:
    write_atomically(path, encode_policy(policy, origin))
