"""The intermediate representation: what the compiler emits and the machine runs."""
