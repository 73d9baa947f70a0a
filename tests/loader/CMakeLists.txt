plugbench_add_test(loader feed_test.cpp order_test.cpp prefetcher_test.cpp LIBRARIES core_loader)
