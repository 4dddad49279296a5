# Fe81.3Ga18.7 at room temperature. docs/simulating.md says where the values come from.
name: galfenol
saturation_A_m: 1.432e+6
exchange_J_m: 1.0e-11
k1_J_m3: 2.0e+4
k2_J_m3: -4.5e+4
lambda100: 264.0e-6
lambda111: 0.0
c11_gpa: 196
c12_gpa: 156
c44_gpa: 123
smoothing_J_m3: 600
