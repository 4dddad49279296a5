# Empty space.
name: pore
youngs_gpa: 0
poisson: 0
