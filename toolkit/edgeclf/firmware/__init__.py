"""C for microcontrollers: generated from Graph, or glue for TFLite Micro."""
