"""The core's links, as a type that makes an export cover every one of them."""

from typing import Literal

Link = Literal[
    "Identity",
    "Logistic",
    "Softmax",
    "Shares",
    "Log",
    "Sorted",
    "Logit",
    "OneAgainstRest",
    "Hinge",
    "Labels",
]
