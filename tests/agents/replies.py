"""Streamed replies in each provider's own format, for the loopback server."""

import json


def chat(*pieces, call=None, finish=None, reasoning=None, signature=None):
    """OpenAI's Chat Completions. A piece that is a function is called between the others."""

    def chunk(delta, reason=None, **more):
        choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
        head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4o"}
        return head | {"choices": choices, **more}

    events = [piece if callable(piece) else chunk({"content": piece}) for piece in pieces]
    if reasoning:  # DeepSeek's and Moonshot's
        events.insert(0, chunk({"reasoning_content": reasoning}))
    finish = finish or ("tool_calls" if call else "stop")
    if call:
        function = {"name": call["name"], "arguments": _text(call["arguments"])}
        tool_call = {"index": 0, "id": "call_1", "type": "function", "function": function}
        if signature:  # Gemini's
            tool_call["extra_content"] = {"google": {"thought_signature": signature}}
        events.append(chunk({"tool_calls": [tool_call]}))
    usage = {"prompt_tokens": 1000, "completion_tokens": 20, "total_tokens": 1020}
    usage["prompt_tokens_details"] = {"cached_tokens": 800}
    return 200, [*events, chunk({}, finish), chunk({}, usage=usage, choices=[]), "data: [DONE]\n\n"]


def messages(text="", call=None, finish=None, thinking=None):
    """Anthropic's Messages."""
    usage = {"input_tokens": 200, "cache_read_input_tokens": 800, "output_tokens": 1}
    start = {"id": "m", "type": "message", "role": "assistant", "content": [], "usage": usage}
    blocks, finish = [], finish or ("tool_use" if call else "end_turn")
    if thinking:
        opening = {"type": "thinking", "thinking": "Hm.", "signature": ""}
        blocks.append((opening, {"type": "signature_delta", "signature": thinking}))
    if text:
        blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": text}))
    if call:
        opening = {"type": "tool_use", "id": "toolu_1", "name": call["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": _text(call["arguments"])}
        blocks.append((opening, delta))
    events = [{"type": "message_start", "message": start | {"model": "claude-sonnet-5-5"}}]
    for index, (opening, delta) in enumerate(blocks):
        events += [
            {"type": "content_block_start", "index": index, "content_block": opening},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    end = {"delta": {"stop_reason": finish}, "usage": {"output_tokens": 20}}
    return 200, [*events, {"type": "message_delta", **end}, {"type": "message_stop"}]


def responses(text="", call=None, phase=None):
    """OpenAI's Responses."""
    head = {"id": "r", "object": "response", "created_at": 1, "model": "gpt-4o", "output": []}
    place = {"output_index": 0, "content_index": 0, "item_id": "fc_1" if call else "msg_1"}
    if call:
        item = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": call["name"]}
        opening, item = item | {"arguments": ""}, item | {"arguments": _text(call["arguments"])}
        delta = {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
    else:
        opening = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
        if phase:
            opening["phase"] = phase
        item = opening | {"content": [{"type": "output_text", "text": text, "annotations": []}]}
        delta = {"type": "response.output_text.delta", "delta": text, "logprobs": []}
    usage = {"input_tokens": 1000, "output_tokens": 20, "total_tokens": 1020}
    usage["input_tokens_details"] = {"cached_tokens": 800}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    ended = head | {"status": "completed", "output": [item], "usage": usage}
    return 200, [
        {"type": "response.created", "response": head | {"status": "in_progress"}},
        {"type": "response.output_item.added", "item": opening, **place},
        delta | place,
        {"type": "response.output_item.done", "item": item, **place},
        {"type": "response.completed", "response": ended},
    ]


def gemini(text="", call=None):
    """Google's streamGenerateContent."""
    part = {"text": text}
    if call:
        part = {"functionCall": {"name": call["name"], "args": call["arguments"]}}
        part["thoughtSignature"] = "c2ln"
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 20, "totalTokenCount": 1020}
    return 200, [{"candidates": [candidate], "usageMetadata": usage}]


def error(status, message="No.", headers=(), **fields):
    """Both providers nest an error the same way."""
    return status, {"type": "error", "error": {"message": message, **fields}}, dict(headers)


def _text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)
