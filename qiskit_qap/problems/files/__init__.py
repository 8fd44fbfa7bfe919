"""The readers of all files: problems, solutions, point sets and meshes."""
