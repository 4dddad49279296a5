# Iron at room temperature. docs/simulating.md says where the values come from.
name: iron
saturation_A_m: 1.71e+6
exchange_J_m: 2.1e-11
k1_J_m3: 4.8e+4
k2_J_m3: -1.0e+4
lambda100: 21.0e-6
lambda111: -21.0e-6
c11_gpa: 231
c12_gpa: 135
c44_gpa: 116
smoothing_J_m3: 100
