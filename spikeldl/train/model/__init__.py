"""The IDR net in torch, and the encoding of its inputs."""
