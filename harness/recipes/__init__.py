"""Engine recipes, and the build steps and Dockerfiles that follow from them."""
