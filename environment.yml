# The whole stack. `make` installs it into .venv/; so does
#   conda env create -f environment.yml   (or micromamba create -f environment.yml)
# followed by `pip install --no-deps -e .`
name: polyhpc
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python 3.12.*
  - pip >=24
  - setuptools >=70
  # Numerics. MKL exports symbols that clash with FFTW's, so the BLAS is OpenBLAS.
  - libblas * *openblas
  - numpy >=2.0
  - scipy >=1.15
  - numba >=0.61
  - pyfftw >=0.15
  # MPI and time stepping
  - mpich >=4.2
  - mpi4py >=4.0
  - petsc >=3.22 real*
  - petsc4py >=3.22
  # Campaigns and the store. polyhpc.execution subclasses internals of the first three.
  - dask-core >=2026,<2026.9
  - distributed >=2026,<2026.9
  - dask-jobqueue >=0.9,<0.10
  - cryptography >=43
  - h5py >=3.11
  - psutil >=6
  # Learning
  - pytorch >=2.6 cpu*
  - pytorch_geometric >=2.6
  - captum >=0.7
  - safetensors >=0.4
  - scikit-learn >=1.5
  # Files, pictures and the command line
  - vtk-base >=9.3
  - sqlite >=3.46  # or an old one comes in through vtk, and breaks Python's sqlite3
  - pandas >=2.2
  - openpyxl >=3.1
  - charset-normalizer >=3.4
  - matplotlib-base >=3.9
  - jinja2 >=3.1
  - pydantic >=2.8
  - pyyaml >=6
  - rich >=13
  - typer >=0.15
  # Checks
  - pytest >=8
  - pytest-xdist >=3.6
  - hypothesis >=6.100
  - ruff >=0.8
  - types-pyyaml >=6
