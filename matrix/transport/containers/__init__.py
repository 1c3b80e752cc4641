"""Docker through its SDK, on whichever host another transport reaches."""
