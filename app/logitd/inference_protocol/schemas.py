"""The protocol's messages. Unknown fields are ignored here, since clients of many makes send their own."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64",
    "FP16", "FP32", "FP64", "BYTES",
]  # fmt: skip
Size = Annotated[int, Field(ge=0, lt=2**40)]


class InputParameters(BaseModel):
    binary_data_size: Size | None = None


class RequestInput(BaseModel):
    name: str
    shape: list[Size] = Field(max_length=2)
    datatype: Datatype
    parameters: InputParameters | None = None
    data: list[Any] | None = None


class OutputParameters(BaseModel):
    binary_data: bool | None = None


class RequestOutput(BaseModel):
    name: Literal["predict", "predict_proba"]
    parameters: OutputParameters | None = None


class RequestParameters(BaseModel):
    binary_data_output: bool = False
    content_type: str | None = None
    unknown: Literal["error", "average"] | None = None
    threshold: float | None = Field(None, ge=0, le=1)


class InferenceRequest(BaseModel):
    id: str | None = Field(None, max_length=1000)
    parameters: RequestParameters | None = None
    inputs: list[RequestInput] = Field(min_length=1)
    outputs: list[RequestOutput] | None = Field(None, max_length=2)


class TensorMetadata(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int]


class ResponseOutput(TensorMetadata):
    parameters: dict[str, Any] | None = None
    data: list[Any] | None = None


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[ResponseOutput]


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class Live(BaseModel):
    live: bool


class Ready(BaseModel):
    ready: bool


class ModelReady(Ready):
    name: str
