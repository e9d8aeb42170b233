"""One short function per equation. They take arrays, never networks, and compute in float32."""
