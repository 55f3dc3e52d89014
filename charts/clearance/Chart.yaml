apiVersion: v2
name: clearance
description: Runs language models, and refuses at kubectl apply a configuration that would crash or produce garbage
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [inference, llm, operator, vllm]
