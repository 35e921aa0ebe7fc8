# For a team's own Prefect server. Workers need EvoAlloc installed; docs/operating.md has the steps.
name: evoalloc

pull: []

definitions:
  pool: &pool
    name: evoalloc
    job_variables:
      env:
        # Prefect is imported before EvoAlloc can turn its telemetry off.
        DO_NOT_TRACK: "1"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"

deployments:
  - name: evolve
    entrypoint: evoalloc.deployments.evolve
    work_pool: *pool
    enforce_parameter_schema: false # EvoAlloc checks the form, and takes a blank field as unset
    schedules:
      # With a run_id, each night adds to one run. Without, each night starts a fresh one.
      - slug: nightly
        cron: "0 2 * * *"
        timezone: UTC
        active: false
        parameters:
          problem: scheduling
          run_id: nightly
          budget: 50

  - name: resume
    entrypoint: evoalloc.deployments.resume
    work_pool: *pool
    enforce_parameter_schema: false

  - name: steer
    entrypoint: evoalloc.deployments.steer
    work_pool: *pool
    enforce_parameter_schema: false
