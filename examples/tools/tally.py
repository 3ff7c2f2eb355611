"""A tool in VerlTool's shape. It needs no VerlTool here."""

import re

from .base import BaseTool, register_tool


@register_tool
class Tally(BaseTool):
    tool_type = "tally"
    stop_tokens = ("</add>",)

    def get_usage_inst(self):
        return "Write <add>N</add> to add N to your total."

    def parse_action(self, action):
        found = re.search(r"<add>(-?\d{1,18})</add>", action)
        return (int(found[1]), True) if found else (0, False)

    def conduct_action(self, trajectory_id, action, extra_field):
        amount, valid = self.parse_action(action)
        env = self.load_env(trajectory_id)
        env["total"] = env.get("total", 0) + amount
        observation = f"\n<total>{env['total']}</total>\n"
        self.update_env(trajectory_id, env, amount, valid, extra_field, observation)
        self.save_env(trajectory_id, env)
        return observation, env["total"] == extra_field.get("goal"), valid
