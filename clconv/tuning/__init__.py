"""Choice among plans: by cost model, or by timings that the user asked for."""
