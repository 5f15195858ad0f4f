"""General image operations shared by several stages. Planes are float32 unless stated otherwise."""
