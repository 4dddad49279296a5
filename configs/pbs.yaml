# A campaign on a PBS cluster; for LSF or SGE, change the kind. Fill in your site's names, then:
#   polyhpc launch-campaign configs/pbs.yaml --dry-run
#   nohup polyhpc launch-campaign configs/pbs.yaml > campaign.log 2>&1 &
store: runs/pbs  # on a file system that the compute nodes see
seed: 1
structures:
  generate: {count: 5000, grid: 64, grains: [12, 297], texture: mixed}
fields_kA_m: [1000, 800, 600, 400, 200]
solver: {cell_nm: 2}

cluster:
  kind: pbs
  jobs: 8               # at most; fewer as the backlog shrinks
  cores: 16             # in each job, with a worker on each
  memory: 16GiB         # for each job
  walltime: "02:00:00"  # a job retires before this, and another is submitted
  # queue: workq
  # account: my-project
  # resource_spec: "nodes=1:ppn=16,mem=16gb"  # Torque; PBS Pro's select= is made for you
  # job_extra_directives: ["-pe openmp 16"]   # SGE, if its parallel environment is not smp
  # job_script_prologue: ["module purge"]
  # interface: ib0
