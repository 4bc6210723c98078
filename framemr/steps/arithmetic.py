"""The caller's rules for decimals and floats, which Python keeps by thread."""

import decimal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np


def _decimal_rules() -> decimal.Context:
    context = decimal.getcontext().copy()
    context.clear_flags()
    return context


@dataclass(frozen=True)
class Arithmetic:
    decimals: decimal.Context = field(default_factory=_decimal_rules)
    floats: Any = field(default_factory=np.geterr)

    @contextmanager
    def applied(self) -> Iterator[None]:
        with decimal.localcontext(self.decimals), np.errstate(**self.floats):
            yield
