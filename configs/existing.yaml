# A campaign on a Dask cluster that you already run, and which is left running. For example:
#   dask scheduler --host 127.0.0.1 --dashboard-address 127.0.0.1:8787 --scheduler-file scheduler.json &
#   dask worker --host 127.0.0.1 --scheduler-file scheduler.json --nthreads 4 &
#   polyhpc launch-campaign configs/existing.yaml
# Started so, Dask lets in every user of the machine. On a shared one, configure its TLS.
store: runs/existing
seed: 1
structures:
  generate: {count: 492, grid: 64, grains: [12, 297], texture: mixed}
fields_kA_m: [1000, 800, 600, 400, 200]
solver: {cell_nm: 2}
cluster: {kind: existing, scheduler_file: scheduler.json}  # or address: tls://HOST:8786
