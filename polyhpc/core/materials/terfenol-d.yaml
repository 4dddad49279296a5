# Tb0.3Dy0.7Fe2 at room temperature. docs/simulating.md says where the values come from.
name: terfenol-d
saturation_A_m: 8.0e+5
exchange_J_m: 9.0e-12
k1_J_m3: -6.0e+4
k2_J_m3: -2.0e+5
lambda100: 90.0e-6
lambda111: 1640.0e-6
c11_gpa: 141
c12_gpa: 64.8
c44_gpa: 48.7
smoothing_J_m3: 2000
