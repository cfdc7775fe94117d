"""The column that places a step, and each row about one, in its loops."""

from typing import TYPE_CHECKING, Any

from django.db import models

from workflows.definition.values import MAX_KEY_LENGTH

if TYPE_CHECKING:
    _IndexBase = models.Field[tuple[int, ...], tuple[int, ...]]
else:
    _IndexBase = models.CharField


class IndexField(_IndexBase):
    """A step's place in its loops, outermost first: a tuple here, `3.0` in the database."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"max_length": MAX_KEY_LENGTH, "default": tuple, **options})

    def from_db_value(self, value: str, *_: object) -> tuple[int, ...]:
        return self.to_python(value)

    def to_python(self, value: Any) -> tuple[int, ...]:
        return tuple(map(int, value.split(".") if value and isinstance(value, str) else value))

    def get_prep_value(self, value: Any) -> str:
        return ".".join(map(str, value))

    def value_to_string(self, obj: models.Model) -> str:
        return self.get_prep_value(self.value_from_object(obj))
