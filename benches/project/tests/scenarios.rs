harness_test::scenarios!(project::app);
