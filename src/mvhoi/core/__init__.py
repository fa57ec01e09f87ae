"""What every layer uses: types, errors, progress, devices and threads."""
