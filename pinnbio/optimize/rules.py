import os
from collections import defaultdict

RULES = defaultdict(lambda: True, dict.fromkeys(os.environ.get("OFF", "").split(","), False))
