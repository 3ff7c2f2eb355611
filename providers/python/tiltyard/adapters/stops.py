"""Stop strings as sampling parameters. An engine that is not told of one only samples in vain."""

#: They refuse more. The first is the default of VLLM_MAX_STOP_STRINGS.
MOST_FOR_VLLM, MOST_FOR_SGLANG = 4, 32


def for_vllm(stops: list[str]) -> dict[str, object]:
    keeping = {"include_stop_str_in_output": True, "skip_special_tokens": False}
    return {"stop": stops[:MOST_FOR_VLLM], **keeping} if stops else {}


def for_sglang(stops: list[str]) -> dict[str, object]:
    return {"stop": stops[:MOST_FOR_SGLANG], "no_stop_trim": True} if stops else {}
