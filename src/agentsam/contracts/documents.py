"""What all documents of the work protocol share."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, JsonValue, StringConstraints, model_validator
from pydantic.alias_generators import to_camel

from agentsam.contracts.descriptions import describe_fields
from agentsam.contracts.errors import AgentsamError

Id = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Trust = Literal["trusted", "user_supplied", "external", "untrusted"]
OutputType = Literal["text", "json", "change", "claims", "feedback", "none"]
TRUST_ORDER: tuple[Trust, ...] = ("trusted", "user_supplied", "external", "untrusted")


class Document(BaseModel):
    """camelCase on the wire and snake_case in Python. A reader keeps keys that it does not know."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="allow",
        frozen=True,
        defer_build=True,
    )

    def to_wire(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: Any) -> dict[str, Any]:
        schema: dict[str, Any] = handler(core_schema)
        describe_fields(cls, handler.resolve_ref_schema(schema).get("properties", {}))
        return schema

    @model_validator(mode="before")
    @classmethod
    def _refuse_other_schemas(cls, data: Any) -> Any:
        field = cls.model_fields.get("schema_id")
        if field and isinstance(data, dict) and data.get("schema", field.default) != field.default:
            raise AgentsamError(
                "schema_unsupported",
                f"the schema {data['schema']!r} is not supported; this version reads"
                f" {field.default!r} here.",
            )
        return data


class TextOrDocument(Document):
    """One that a plain string may stand for, so that its JSON Schema allows both."""

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: Any) -> dict[str, Any]:
        whole = super().__get_pydantic_json_schema__(core_schema, handler)
        return {"anyOf": [{"type": "string"}, whole]}


class ContextRef(Document):
    """Material for a model, with where it came from and how far it may be believed."""

    id: Text
    kind: Literal["user", "file", "tool", "web", "memory", "system"] = "file"
    trust: Trust = "user_supplied"
    content_ref: str = "inline"
    """Its provenance. For a file, the path in the repository."""
    content: str | None = None


class OutputContract(Document):
    type: OutputType = "text"
    """A change is the tree that the work leaves; json is checked against `jsonSchema`."""
    description: str | None = None
    json_schema: dict[str, JsonValue] | None = None
