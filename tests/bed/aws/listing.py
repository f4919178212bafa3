"""Filters and pages, as the Describe calls have them."""

import random
import uuid
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from bed.faults import ApiError
from bed.names import Json

T = TypeVar("T")
MOST_FILTER_VALUES = 200


def filtered(
    items: Iterable[T],
    filters: list[Json],
    tags: Callable[[T], dict[str, str]],
    fields: Mapping[str, Callable[[T], str | list[str] | None]],
) -> list[T]:
    """The items that match every filter, each by any of its values."""
    if sum(len(each.get("Values", [])) for each in filters) > MOST_FILTER_VALUES:
        message = f"The maximum number of filter values on a single call is {MOST_FILTER_VALUES}"
        raise ApiError("FilterLimitExceeded", message)

    def values(item: T, name: str) -> Iterable[str | None]:
        if name == "tag-key":
            return tags(item)
        found = tags(item).get(name[4:]) if name.startswith("tag:") else fields[name](item)
        return found if isinstance(found, list) else [found]

    kept = list(items)
    for each in filters:
        name, wanted = each["Name"], set(each.get("Values", []))
        if name not in fields and name != "tag-key" and not name.startswith("tag:"):
            raise ApiError("InvalidParameterValue", f"The filter '{name}' is invalid")
        globs = [value for value in wanted if "*" in value or "?" in value]
        kept = [
            item
            for item in kept
            if any(
                value in wanted or any(fnmatchcase(value, glob) for glob in globs)
                for value in values(item, name)
                if value is not None
            )
        ]
    return kept


def at_most(limit: int, name: str, values: list[T]) -> list[T]:
    if len(values) > limit:
        raise ApiError("ValidationError", f"{name} may have at most {limit} members")
    return values


class Pages:
    """Lists come in no stable order, and a page may be shorter than was asked, or empty."""

    def __init__(self) -> None:
        self.largest: int | None = None
        self.first_is_empty = False
        self._rests: dict[str, list[Any]] = {}

    def take(
        self, items: Callable[[], Iterable[T]], size: int | None, token: str | None
    ) -> tuple[list[T], str | None]:
        """A page, and the token of the next."""
        if token is None:
            rest = list(items())
            random.shuffle(rest)
        elif token in self._rests:
            rest = self._rests[token]
        else:
            raise ApiError("InvalidPaginationToken", "The pagination token is invalid")
        count = min(size or len(rest), self.largest or len(rest))
        if self.first_is_empty and token is None:
            count = 0
        if count >= len(rest):
            return rest, None
        following = uuid.uuid4().hex
        self._rests[following] = rest[count:]
        return rest[:count], following
