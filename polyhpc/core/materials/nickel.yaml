# Nickel at room temperature. docs/simulating.md says where the values come from.
name: nickel
saturation_A_m: 4.85e+5
exchange_J_m: 9.0e-12
k1_J_m3: -5.0e+3
k2_J_m3: -2.0e+3
lambda100: -46.0e-6
lambda111: -24.0e-6
c11_gpa: 254
c12_gpa: 155
c44_gpa: 123
smoothing_J_m3: 300
