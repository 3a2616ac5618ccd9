"""The entries of XGBoost's files that a `Model` does not keep: the loss and the best round."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from hornbeam._porting.settings import as_number

_RANKING = (
    *("lambdarank_num_pair_per_sample", "lambdarank_pair_method", "lambdarank_unbiased"),
    *("lambdarank_normalization", "lambdarank_score_normalization", "ndcg_exp_gain"),
)
# By objective, the entry that holds its settings, and their names.
_ENTRIES: dict[str, tuple[str, tuple[str, ...]]] = {
    **dict.fromkeys(
        [
            *("reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:gamma"),
            *("reg:logistic", "binary:logistic", "binary:logitraw"),
        ],
        ("reg_loss_param", ("scale_pos_weight",)),
    ),
    **dict.fromkeys(
        ["multi:softprob", "multi:softmax"], ("softmax_multiclass_param", ("num_class",))
    ),
    **dict.fromkeys(["rank:ndcg", "rank:pairwise", "rank:map"], ("lambdarank_param", _RANKING)),
    "reg:quantileerror": ("quantile_loss_param", ("quantile_alpha",)),
    "reg:expectileerror": ("expectile_loss_param", ("expectile_alpha",)),
    "reg:pseudohubererror": ("pseudo_huber_param", ("huber_slope",)),
    "reg:tweedie": ("tweedie_regression_param", ("tweedie_variance_power",)),
    "count:poisson": ("poisson_regression_param", ("max_delta_step",)),
    "survival:aft": ("aft_loss_param", ("aft_loss_distribution", "aft_loss_distribution_scale")),
}
# How a file says that `lambdarank_num_pair_per_sample` was not given.
_UNSET = str(2**32 - 1)
# In UBJSON, "L" and a length of 8 bytes start a key, and with an "S" before them a string.
_KEY = rb'(?:"%s"\s*:\s*|(?<!S)L.{8}%s)'
_OBJECTIVE = re.compile(
    _KEY % (b"objective", b"objective") + rb"(\{(?:[^{}]|\{[^{}]*\})*\})", re.DOTALL
)


def loss_of(params: Mapping[str, Any]) -> dict[str, Any]:
    """Of some parameters, the objective and its own settings."""
    names = ("objective", *_entry(params.get("objective", ""))[1])
    return {name: params[name] for name in names if name in params}


def read_loss(data: bytes) -> dict[str, Any]:
    """A file's objective and its settings, as parameters."""
    part = _OBJECTIVE.findall(data)[-1]
    loss: dict[str, Any] = {"objective": read_text(part, "name")}
    for name in _entry(loss["objective"])[1]:
        if (text := read_text(part, name)) is None or text == _UNSET:
            continue
        if name.endswith("_alpha"):
            loss[name] = [float(level) for level in text.strip("[(,)]").split(",")]
        else:
            loss[name] = text != "0" if name == "ndcg_exp_gain" else as_number(text)
    return loss


def read_text(data: bytes, name: str) -> str | None:
    """The number or lower-case word that a file holds as text under this key."""
    key = _KEY % (name.encode(), name.encode())
    found = re.search(key + rb'(?:"|SL.{8})([^"L}]+)', data, re.DOTALL)
    return None if found is None else found[1].decode()


def with_entries(
    data: bytes, is_json: bool, loss: Mapping[str, Any], attributes: Mapping[str, object]
) -> bytes:
    """A file that `Model.to_xgboost` wrote, which has only the usual loss for its link."""
    objective, (entry, names) = {"name": loss["objective"]}, _entry(loss["objective"])
    if entry:
        objective[entry] = {
            name: np.asarray(as_number(loss[name])).tolist() for name in names if name in loss
        }
    start, stop = [*_OBJECTIVE.finditer(data)][-1].span(1)
    data = data[:start] + _encode(objective, is_json) + data[stop:]
    key = _encode("attributes", is_json) + b":" * is_json
    return data.replace(key + b"{}", key + _encode(attributes, is_json), 1)


def _entry(objective: str) -> tuple[str, tuple[str, ...]]:
    return _ENTRIES.get(objective, ("", ()))


def _encode(value: object, is_json: bool) -> bytes:
    """A mapping, or anything else as text. Text in UBJSON is a key, until it gets its "S"."""
    if not isinstance(value, Mapping):
        text = str(int(value) if isinstance(value, bool) else value).encode()
        return b'"%s"' % text if is_json else b"L" + len(text).to_bytes(8, "big") + text
    pairs = []
    for name, own in value.items():
        between = b":" if is_json else b"" if isinstance(own, Mapping) else b"S"
        pairs.append(_encode(name, is_json) + between + _encode(own, is_json))
    return b"{%s}" % (b"," * is_json).join(pairs)
