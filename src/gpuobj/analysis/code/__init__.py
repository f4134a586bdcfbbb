"""The code itself: extracted as files, or disassembled."""
