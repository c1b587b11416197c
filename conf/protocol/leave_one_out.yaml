name: leave_one_out
