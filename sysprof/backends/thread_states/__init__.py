"""The state machine that both systems feed with their switches and wake-ups."""
