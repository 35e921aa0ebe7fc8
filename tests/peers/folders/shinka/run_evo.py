from shinka.core import EvolutionConfig, ShinkaEvolveRunner
from shinka.database import DatabaseConfig
from shinka.launch import LocalJobConfig

GOAL = "line"
message = f"""
Fit the {GOAL}.
""".strip()
evo = EvolutionConfig(
    task_sys_msg=message,
    num_generations=60,
    llm_models=["gemini-2.5-flash", "local/small@http://127.0.0.1:9/v1?api_key_env=SMALL_KEY"],
    patch_types=["diff"],
)
job = LocalJobConfig(eval_program_path="evaluate.py", time="00:01:30")
ShinkaEvolveRunner(evo_config=evo, job_config=job, db_config=DatabaseConfig(num_islands=2)).run()
