"""The tables and their columns, derived from the records."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from evoalloc_core.records import tables

TABLES: Mapping[str, type] = {
    "runs": tables.Run,
    "generations": tables.GenerationSummary,
    "candidates": tables.Candidate,
    "episodes": tables.Case,
    "decisions": tables.Decision,
    "evaluations": tables.Evaluation,
    "instance_results": tables.InstanceResult,
    "counterfactuals": tables.Counterfactual,
    "experiences": tables.Experience,
    "strategies": tables.Strategy,
    "validations": tables.Validation,
    "llm_calls": tables.LlmCall,
    "choices": tables.Choice,
    "notices": tables.Notice,
    "steering": tables.Steering,
}
TABLE_OF = {record: name for name, record in TABLES.items()}

_KINDS = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN", Mapping: "JSON"}


@dataclass(frozen=True)
class Column:
    """A column. Timestamps are UTC and carry no zone, which DuckDB would need pytz to hand over."""

    name: str
    kind: str
    """A DuckDB type. `JSON` is stored as text."""
    is_list: bool = False

    @property
    def sql_type(self) -> str:
        return ("VARCHAR" if self.kind == "JSON" else self.kind) + "[]" * self.is_list


@cache
def record_columns(record: type) -> tuple[Column, ...]:
    """A column for each field of a record."""
    return tuple(_column(name, hint) for name, hint in get_type_hints(record).items())


def table_columns(record: type) -> tuple[Column, ...]:
    """The record's columns, between the two that the store adds."""
    return (Column("run_id", "VARCHAR"), *record_columns(record), Column("created_at", "TIMESTAMP"))


def _column(name: str, hint: Any) -> Column:
    origin, arguments = get_origin(hint), get_args(hint)
    if name in ("started_at", "requested_at"):
        return Column(name, "TIMESTAMP")
    if origin in (Union, UnionType):
        (present,) = set(arguments) - {NoneType}
        return _column(name, present)
    if origin is tuple:
        return Column(name, _column(name, arguments[0]).kind, is_list=True)
    return Column(name, _KINDS[type(arguments[0]) if origin is Literal else origin or hint])
