"""Says it louder, and counts how often."""

input_schema = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
options = {"mark": "!"}
usage = "Write <shout>text</shout> to say it louder."
stops = ["</shout>"]


def run(args, context):
    context.state["shouts"] = context.state.get("shouts", 0) + 1
    return args["text"].upper() + context.options["mark"] * context.state["shouts"]


def parse(action):
    _, opened, rest = action.rpartition("<shout>")
    text, closed, _ = rest.rpartition("</shout>")
    return {"text": text} if opened and closed else None


def wrap(text, action):
    return f"\n<heard>{text}</heard>\n"
