"""The base of every block in a study file."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from mcm.errors import unknown_name


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _no_unknown_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise unknown_name("key", key, cls.model_fields)
        return data
