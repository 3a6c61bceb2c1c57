"""The commands besides watching. Each has a module of its name here."""

# With what follows the name in the usage.
COMMANDS = {
    "status": "[--json]",
    "inspect": "PATH",
    "reset": "--sink NAME",
    "prune": "--db DB --run GLOB",
    "serve": "--db DB",
}
