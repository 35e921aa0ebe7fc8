import json
import runpy
import sys

f = runpy.run_path(sys.argv[1])["f"]
miss = abs(f(2) - 13)
print("Scoring...")
result = {"combined_score": 1 / (1 + miss), "metrics": {"miss": miss}, "artifacts": {"hint": "a line"}}
print(json.dumps({"status": "success", **result}, indent=2))
