"""What boosted trees start from. Saved models name it, and open without the other settings."""

from typing import Literal

Start = Literal["scratch", "linear", "shrunk"]
