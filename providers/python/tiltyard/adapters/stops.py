"""Stop strings as sampling parameters. An engine that is not told of one only samples in vain."""

#: The default of VLLM_MAX_STOP_STRINGS. It refuses more.
MOST_FOR_VLLM = 4


def for_vllm(stops: list[str]) -> dict[str, object]:
    keeping = {"include_stop_str_in_output": True, "skip_special_tokens": False}
    return {"stop": stops[:MOST_FOR_VLLM], **keeping} if stops else {}


def for_sglang(stops: list[str]) -> dict[str, object]:
    return {"stop": stops, "no_stop_trim": True} if stops else {}
