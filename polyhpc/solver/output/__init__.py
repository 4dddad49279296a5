"""Files of voxel fields."""
