data: demo
