"""The logs that agents keep of their own sessions. Each agent is one module, and one entry in `AGENTS`."""

from __future__ import annotations

from graticule.evaluate.logs.claude import ClaudeCode
from graticule.evaluate.logs.codex import Codex
from graticule.evaluate.logs.copilot import CopilotCli
from graticule.evaluate.logs.gemini import GeminiCli
from graticule.evaluate.logs.opencode import Opencode
from graticule.evaluate.logs.pi import Pi
from graticule.evaluate.logs.transcript import Transcript

AGENTS: tuple[type[Transcript], ...] = (ClaudeCode, Codex, Opencode, GeminiCli, CopilotCli, Pi)
