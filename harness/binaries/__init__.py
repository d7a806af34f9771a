"""Read what compiled files hold, with no CUDA installed and without running them."""
