import pickle
import re

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from controller.errors import InputError
from controller.learning.policy import Policy, decode_policy, encode_policy, load_policy, save_policy
from controller.rig import load_rig
from tests.learned import learned_policy


def relabelled(**changes):
    return msgpack.packb(msgpack.unpackb(encode_policy(learned_policy())) | changes)


def with_a_nan():
    policy = learned_policy()
    networks = policy.fast.balance
    actor = replace(networks.actor, weights=networks.actor.weights * np.nan)
    return encode_policy(replace(policy, fast=replace(policy.fast, balance=replace(networks, actor=actor))))


def test_a_policy_comes_back_whole(tmp_path):
    policy = learned_policy(start="hanging")
    save_policy(tmp_path / "p", policy)
    assert encode_policy(load_policy(tmp_path / "p", load_rig("belt"))) == encode_policy(policy)
    assert [path.name for path in tmp_path.iterdir()] == ["p"]


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    (tmp_path / "p").write_bytes(b"old")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError):
        save_policy(tmp_path / "p", learned_policy())
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"", "not an Upright policy"),
        (lambda: pickle.dumps({"weights": [1]}), "not an Upright policy"),
        (lambda: encode_policy(learned_policy())[:-10], "cut short"),
        (lambda: relabelled(format=2), "format 2"),
        (lambda: relabelled(period_us=20_000), "period of 20000"),
        (lambda: relabelled(conventions="angle 0 hanging"), "other conventions"),
        (lambda: relabelled(crc32=1), "checksum"),
        (with_a_nan, "not finite"),
        (lambda: bytes(20_000_001), "larger than"),
    ],
)
def test_a_bad_policy_is_refused_with_its_name_and_the_cause(tmp_path, content, cause):
    (path := tmp_path / "bad.policy").write_bytes(content())
    with pytest.raises(InputError, match=f"{re.escape(str(path))}: .*{cause}"):
        load_policy(path)


def test_a_policy_for_another_rig_is_refused(tmp_path):
    save_policy(tmp_path / "p", learned_policy())
    with pytest.raises(InputError, match="learned on rig 'belt'"):
        load_policy(tmp_path / "p", load_rig("light"))


def test_a_policy_suits_a_longer_track_with_the_same_position_limit_but_not_a_shorter(tmp_path):
    long = load_rig("paper").without_physics()
    short = replace(long, track=replace(long.track, half_length_m=10.0))
    save_policy(tmp_path / "short", Policy(short))
    save_policy(tmp_path / "long", Policy(long))
    assert load_policy(tmp_path / "short", long).rig.track == short.track
    with pytest.raises(InputError, match="half_length_m is 40, not 10"):
        load_policy(tmp_path / "long", short)


@given(st.data())
def test_no_cut_or_flipped_bit_goes_unnoticed(data):
    whole = encode_policy(learned_policy())
    offset, bit = data.draw(st.integers(0, len(whole) - 1)), data.draw(st.integers(0, 7))
    flipped = whole[:offset] + bytes([whole[offset] ^ 1 << bit]) + whole[offset + 1 :]
    for damaged in (whole[:offset], flipped):
        with pytest.raises(ValueError):
            decode_policy(damaged)
