cargo harness restart --replay
cargo harness promote orders-stay-private
